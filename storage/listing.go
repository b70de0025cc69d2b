package storage

// Listing is what a path, a folder or a glob stood for at one time.
type Listing struct {
	// At is the location as it was given.
	At    Location
	Files []File
}
