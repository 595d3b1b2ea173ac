"""Figures drawn from the tables of `adrstats._plotting.tables`.

Every other module here loads matplotlib, so the rest of the package imports them with ``lazy from``.
"""
