// Package connectors builds the typed settings of the worker and of each connector from their keys.
package connectors
