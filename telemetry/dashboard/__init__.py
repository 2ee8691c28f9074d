"""The dashboard's server and page. It is handed JSON views and a way to decide, and no more."""
