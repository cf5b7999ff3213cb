"""The dashboards, their figures and the report. Only this package uses anywidget or plotly."""

# The environment variable, in JSON, through which `wineclass serve FILE` passes FILE to kernels.
TABLE_VARIABLE = "WINECLASS_TABLE"
