//! Acts for a user inside this process.
