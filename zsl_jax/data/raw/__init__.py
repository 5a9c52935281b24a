"""Photographs, texts and class names as files hold them, before an encoder makes vectors."""
