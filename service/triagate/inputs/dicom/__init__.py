"""DICOM instances, from the file to pixels as a viewer would first show them."""
