//! The admin routes for sites.

use super::Route;

pub(super) const ROUTES: &[Route] = &[];
