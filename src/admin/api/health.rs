//! The admin routes that say how the server is doing.

use super::Route;

pub(super) const ROUTES: &[Route] = &[];
