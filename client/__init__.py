"""The site side: the ClientApp, re-labeling, and the state that stays at a site."""
