// Package transformtest builds chains and records for the tests of transforms and routers.
package transformtest
