"""Results for a pathologist to look through: report.html and the viewer."""
