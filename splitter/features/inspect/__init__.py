"""`inspect`: what GPU code each file holds, and what it needs."""
