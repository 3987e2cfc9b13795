"""One module per `method`, each a short function that calls stages in order."""
