"""The numbers and the labels of each plot, in the form that `adrstats._plotting` draws."""
