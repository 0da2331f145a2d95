"""Tables, figures, the PDF and the HTML report."""
