"""The HTML report and the demo's picture. Private."""
