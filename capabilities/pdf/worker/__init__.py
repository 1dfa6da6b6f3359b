"""All use of PDFium. Runs only inside a worker."""
