# Summing one source's weights into the few cells that it reaches, out of thousands.

from libc.string cimport memset

cdef enum:
    COPIES = 4  # independent shifts of the lattice, whose spread is the Monte Carlo error


cdef struct Row:
    # One source's sums, for the cells that its points have reached so far.
    int* slots  # of each cell in `cells`, or −1
    int* cells
    double* sums  # [slot, replicate]
    int used, replicate


cdef inline void add_to(Row* row, int cell, double weight) noexcept nogil:
    if row.slots[cell] < 0:
        row.slots[cell], row.cells[row.used] = row.used, cell
        row.used += 1
    row.sums[row.slots[cell] * COPIES + row.replicate] += weight


cdef inline double close_row(Row* row, int* cells, float* replicates, int* count) noexcept nogil:
    """Append the cells, scaled to a largest mean of 1. Clear `row`, and return the scale.

    Those under 1e-15 are left out, since the likelihood resolves no less.
    """
    cdef double largest = 0, total
    cdef int slot, replicate
    for slot in range(row.used):
        largest = max(largest, mean_of(row.sums + slot * COPIES))
    for slot in range(row.used):
        row.slots[row.cells[slot]] = -1
        if mean_of(row.sums + slot * COPIES) > 1e-15 * largest + 1e-290:
            cells[count[0]] = row.cells[slot]
            for replicate in range(COPIES):
                total = row.sums[slot * COPIES + replicate]
                replicates[count[0] * COPIES + replicate] = <float>(total / largest)
            count[0] += 1
    memset(row.sums, 0, row.used * COPIES * sizeof(double))
    row.used = 0
    return largest


cdef inline double mean_of(const double* sums) noexcept nogil:
    return (sums[0] + sums[1] + sums[2] + sums[3]) / COPIES
