// Package envelopetest provides generators and fixtures for the tests of envelope's packages.
package envelopetest
