package store

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// MigrateFrom moves the entries of the store in legacyDirectory into f, and reports whether there was such a store.
// The legacy file is removed only once f is durable, so an interrupted migration is repeated.
func (f *File) MigrateFrom(ctx context.Context, legacyDirectory string) (bool, error) {
	info, err := os.Stat(legacyDirectory)
	if err != nil || getOwnerID(info) != os.Geteuid() {
		return false, nil //nolint:nilerr // a missing or inaccessible directory holds no store of this user's
	}
	legacy, err := OpenFile(legacyDirectory)
	if err != nil || legacy.lockedDirectory == nil {
		return false, err
	}
	err = f.Put(ctx, legacy.entries)
	if err == nil {
		err = errors.Join(os.Remove(legacy.getPath()), legacy.lockedDirectory.Sync())
	}
	err = errors.Join(err, legacy.unlock())
	if err != nil {
		return false, fmt.Errorf("move %s out of a temporary directory: %w", legacy.getPath(), err)
	}
	_ = os.Remove(legacyDirectory) // fails if the directory holds other files
	return true, nil
}
