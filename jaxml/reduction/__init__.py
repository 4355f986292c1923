"""Approximate extreme points: a few weighted rows of each class, whose convex hull nearly holds the rest."""
