"""Choosing features: top-k, and mRMR, JMI and CMIM, which avoid redundant ones."""
