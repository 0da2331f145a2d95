"""Tables and figures as text, LaTeX, HTML and images."""
