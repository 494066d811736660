"""The operator's web page. Each `*_page` module answers one page in `static/`, by calling what the commands call."""
