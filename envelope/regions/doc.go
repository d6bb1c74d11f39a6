// Package regions implements the set operations on [envelope.Region], which compare values in PostgreSQL's text forms.
package regions
