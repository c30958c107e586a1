"""DICOM instances, from the file to pixels as a viewer would first show them."""

from triagate.inputs.dicom.file import is_image, is_localiser, read_header, recognises

__all__ = ["is_image", "is_localiser", "read_header", "recognises"]
