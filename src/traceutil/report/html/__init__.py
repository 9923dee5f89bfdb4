"""The self-contained HTML reports. Python prepares the numbers, and static/charts.js draws them."""
