"""Estimates what a build costs against ONNX Runtime's defaults, from a sample."""
