"""The dashboard's server and page. Its host supplies JSON views and a function for decisions."""
