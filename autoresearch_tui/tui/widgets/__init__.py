"""The widgets that panes, pages and bars are built on."""
