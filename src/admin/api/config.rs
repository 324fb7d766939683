//! The admin routes for the running config.

use super::Route;

pub(super) const ROUTES: &[Route] = &[];
