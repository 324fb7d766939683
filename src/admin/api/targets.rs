//! The admin routes for targets.

use super::Route;

pub(super) const ROUTES: &[Route] = &[];
