//! Policy files, strategies, the planner and the loop that carries a plan out.
