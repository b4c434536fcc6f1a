"""Lets XLA fuse an operation with its neighbours, and runs the kernel where XLA leaves it alone.

`marks` lowers the operation to its XLA form with a mark, and hooks into the compiler. Once XLA has
fused and scheduled a program, `swap` replaces `chains` of marked instructions with a `call` each.
XLA moves and merges marks, so a mark only permits: `reader` works out what a chain computes, as a
`walk` over one array and an `expression` of each element, and that has to be the kernel's function.

`products` and `library_fusion` take a cast to bfloat16 into fusions that its form stays out of.
`rounding` drops a part of that form once it has done its job.
"""
