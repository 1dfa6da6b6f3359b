"""From words and rules on a page to Markdown. Knows nothing of PDFium."""
