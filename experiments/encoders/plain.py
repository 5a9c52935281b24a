"""What a user would write without us. Prints a class for each photograph or text.

python plain.py FOLDER|TABLE NAMES
"""

import csv
import sys
from pathlib import Path


def photographs(folder: Path, names: list[str]) -> list[int]:
    import torch
    from PIL import Image
    from transformers import AutoModel, AutoProcessor

    name = "google/siglip-base-patch16-224"
    model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)
    paths, places = sorted(folder.iterdir()), []
    with torch.inference_mode():
        prompts = [f"a photo of a {name}." for name in names]
        tokens = processor(text=prompts, padding="max_length", return_tensors="pt")
        classes = torch.nn.functional.normalize(model.get_text_features(**tokens).pooler_output)
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            output = model.get_image_features(**processor(images=images, return_tensors="pt"))
            places += (output.pooler_output @ classes.T).argmax(dim=1).tolist()
    return places


def texts(table: Path, names: list[str]) -> list[int]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    with table.open(encoding="utf-8-sig", newline="") as file:
        vectors = model.encode([row["text"] for row in csv.DictReader(file)])
    return (vectors @ model.encode(names).T).argmax(axis=1).tolist()


if __name__ == "__main__":
    source, names = Path(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8").splitlines()
    for place in (photographs if source.is_dir() else texts)(source, names):
        print(names[place])
