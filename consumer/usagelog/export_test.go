package usagelog

var Counters = counters
