//! The admission server and the surge controller.
