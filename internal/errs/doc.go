// Package errs defines fatal errors and their stable codes. It imports no other package of this module.
//
// An error is retryable unless it is or wraps a [FatalError]. A fatal error is created from its [Code]:
//
//	errs.FormatTooNew.Errorf("checkpoint has format version %d", version).WithRemedy("run a later release")
package errs
