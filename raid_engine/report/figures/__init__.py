"""The figures. Each is one SVG drawing, which the page inlines and a user can save alone."""
