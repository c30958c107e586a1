"""DICOM and FHIR, translated to and from cases. No decision is made here."""
