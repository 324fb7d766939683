//! The versioned server config.
