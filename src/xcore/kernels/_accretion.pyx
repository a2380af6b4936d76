"""The importance-sampled integrals of G17 eqs. 3 and 8, on randomly shifted lattices.

Each source's redshift, mass and flux are drawn from proposals that follow its own measurements,
and weighted by its likelihood times ψ(M, z) dV/dz over the proposal. An absorbed AGN's column N_H
is drawn too. `response.sources.kernel_inputs` builds the arguments.
"""

from libc.math cimport sqrt

from xcore.kernels.inline.padded cimport add_scaled
from xcore.kernels.inline.proposals cimport AXES, LANES, Points, Source, draw_flux, draw_normal
from xcore.kernels.inline.sparse_row cimport COPIES, Row, add_to, close_row
from xcore.kernels.inline.vector cimport const_doubles, doubles, vector_exp, vector_log

import numpy as np

BATCH, DIMENSIONS, REPLICATES = LANES, AXES, COPIES


cdef class Lookup:
    """Rows of values on evenly spaced nodes, interpolated linearly and held beyond the ends."""

    cdef const double[:, ::1] values
    cdef double start, inverse_step, last

    def __init__(self, nodes, values):
        self.values = np.ascontiguousarray(np.atleast_2d(values), dtype=float)
        self.start, self.last = nodes[0], len(nodes) - 1.000001
        self.inverse_step = (len(nodes) - 1) / (nodes[len(nodes) - 1] - nodes[0])


cdef inline void look_up(
    Lookup table, const int* rows, int row, const_doubles x, doubles out
) noexcept nogil:
    """The values at `x`, each in row `row` plus its entry of `rows`, unless that is NULL."""
    cdef const_doubles values = &table.values[row, 0]
    cdef double start = table.start, inverse_step = table.inverse_step, last = table.last, position
    cdef int lane, width = <int>table.values.shape[1]
    cdef int node[LANES]
    for lane in range(LANES):
        position = min(max((x[lane] - start) * inverse_step, 0.0), last)
        node[lane] = <int>position
        out[lane] = position - node[lane]
    if rows != NULL:
        for lane in range(LANES):
            node[lane] += rows[lane] * width
    for lane in range(LANES):
        out[lane] = values[node[lane]] + out[lane] * (values[node[lane] + 1] - values[node[lane]])


cdef inline void locate(const double[::1] edges, const_doubles x, int* cells) noexcept nogil:
    """The cell of each `x`; the first and last cells take what lies beyond them."""
    cdef double count[LANES]
    cdef double edge
    cdef Py_ssize_t index, lane
    for lane in range(LANES):
        count[lane] = 0
    for index in range(1, edges.shape[0] - 1):
        edge = edges[index]
        for lane in range(LANES):
            count[lane] += 1.0 if x[lane] >= edge else 0.0
    for lane in range(LANES):
        cells[lane] = <int>count[lane]


cdef inline void keep_within(
    const double[::1] edges, const_doubles x, doubles weight
) noexcept nogil:
    cdef double low = edges[0], high = edges[edges.shape[0] - 1]
    cdef int lane
    for lane in range(LANES):
        weight[lane] = weight[lane] if (x[lane] >= low) & (x[lane] <= high) else 0.0


cdef class Tabulated:
    """Probabilities of cells, as [source, the cell of z that they depend on, cell].

    Cells are drawn by the square root of their probability, since the population can make a
    minor peak the main one.
    """

    cdef const float[:, :, ::1] probability
    cdef const double[:, :, :] low
    cdef const double[::1] width
    cdef double[:, ::1] cumulative

    def __init__(self, probability, low, width):
        self.probability, self.low, self.width = probability, low, width
        self.cumulative = np.zeros((probability.shape[1], probability.shape[2] + 1))

    cdef void prepare(self, Py_ssize_t source) noexcept nogil:
        cdef Py_ssize_t row, cell
        cdef double total
        for row in range(self.probability.shape[1]):
            total = 0
            for cell in range(self.probability.shape[2]):
                total += sqrt(self.probability[source, row, cell])
                self.cumulative[row, cell + 1] = total

    cdef void draw(
        self, Py_ssize_t source, const_doubles u, doubles x, Points* points
    ) noexcept nogil:
        cdef Py_ssize_t lane, row, cell, half, left, cells = self.probability.shape[2]
        cdef const double* cumulative
        cdef double target, root
        for lane in range(LANES):
            row = points.pick[lane] if self.probability.shape[1] > 1 else 0
            cumulative = &self.cumulative[row, 0]
            target, cell, left = u[lane] * cumulative[cells], 0, cells
            while left > 1:
                half = left >> 1
                cell += half * (cumulative[cell + half] <= target)
                left -= half
            root = cumulative[cell + 1] - cumulative[cell]
            x[lane] = self.low[source, row, cell]
            x[lane] += self.width[cell] * (target - cumulative[cell]) / (root + 1e-300)
            points.weight[lane] *= root * cumulative[cells]
            points.pick[lane] = <int>cell


cdef class Absorber:
    """The nodes of N_H, as one survey sees them. Threads may share an instance.

    Nodes are drawn by their `chances`. `by_z` has each one's log transmission against ln z, and
    then the redshift's slot. `shares` has a row for each slot and node, against log L_X.
    """

    cdef const double[::1] below, inverse_chances
    cdef Lookup by_z, shares
    cdef int nodes

    def __init__(self, chances, by_z, shares):
        self.below, self.inverse_chances = np.append(0, np.cumsum(chances)), 1 / chances
        self.by_z, self.shares, self.nodes = by_z, shares, len(chances)

    cdef void draw(self, doubles u, int* node) noexcept nogil:
        """Pick the nodes. `u` becomes the place within each, which is uniform again."""
        cdef int lane
        locate(self.below, u, node)
        for lane in range(LANES):
            u[lane] = (u[lane] - self.below[node[lane]]) * self.inverse_chances[node[lane]]
            u[lane] = min(max(u[lane], 1e-12), 1 - 1e-12)

    cdef void undo(
        self, const int* node, const_doubles ln_z, doubles log_lx, doubles weight
    ) noexcept nogil:
        """Make the luminosities intrinsic, and weight each point by its node's share."""
        cdef double x[LANES]
        cdef int row[LANES]
        cdef int lane
        look_up(self.by_z, node, 0, ln_z, x)
        for lane in range(LANES):
            log_lx[lane] -= x[lane]
        look_up(self.by_z, NULL, self.nodes, ln_z, x)
        for lane in range(LANES):
            row[lane] = <int>x[lane] * self.nodes + node[lane]
        look_up(self.shares, row, 0, log_lx, x)
        for lane in range(LANES):
            weight[lane] *= x[lane] * self.inverse_chances[node[lane]]

    def averaged(
        self, const double[:, ::1] volumes, const double[::1] ln_z, const double[::1] log_lx,
        double cut,
    ):
        """Σ share × V(L + log T) over the nodes, for `volumes` V as [redshift, evenly spaced L].

        An AGN above log L_X = `cut` is lost if it is dimmed to below that.
        """
        cdef int count = <int>log_lx.shape[0], piece, node, first, lane, row, whole, start
        cdef double step = log_lx[1] - log_lx[0], shift, part, seen
        cdef double x[LANES]
        cdef double share[LANES]
        cdef const double* v
        if count % LANES:
            raise ValueError("the luminosities must make whole batches")
        sums = np.zeros((volumes.shape[0], count))
        cdef double[:, ::1] out = sums
        cdef const double[:, ::1] padded = np.pad(volumes, ((0, 0), (count, count)), "edge")
        with nogil:
            for piece in range(volumes.shape[0]):
                for lane in range(LANES):
                    x[lane] = ln_z[piece]
                look_up(self.by_z, NULL, self.nodes, x, share)
                row = <int>share[0] * self.nodes
                for node in range(self.nodes):
                    look_up(self.by_z, NULL, node, x, share)
                    shift = share[0]
                    whole = <int>(count + shift / step)
                    part, v = count + shift / step - whole, &padded[piece, whole]
                    for first in range(count // LANES):
                        start = first * LANES
                        if v[start + LANES] == 0:
                            continue
                        look_up(self.shares, NULL, row + node, &log_lx[start], share)
                        for lane in range(start, start + LANES):
                            seen = v[lane] + part * (v[lane + 1] - v[lane])
                            if (log_lx[lane] >= cut) & (log_lx[lane] + shift < cut):
                                seen = 0
                            out[piece, lane] += share[lane - start] * seen
        return sums


cdef class Model:
    """The grid and the population, as one survey sees them. Threads may share an instance.

    A slab is a redshift range within one bin of the grid and one of the mass function. `blur`
    is None, or each cell's chance of holding λ, against the λ of a median black hole.
    `absorber` is None if no AGN is absorbed. `ln_agreement` is None, or a term of the flux's
    ln likelihood against log flux.
    """

    cdef readonly bint with_mass, with_galaxies
    cdef double faintest, sequence_slope, sequence_width
    cdef const double[::1] slab_edges, mass_edges, cell_edges
    cdef const int[::1] slab_bins
    cdef Lookup by_z, by_luminosity, ln_mass_function, ln_galaxies, ln_hosts, blur, ln_agreement
    cdef Absorber absorber

    def __init__(
        self, *, with_mass, faintest, blur, slab_edges, slab_bins, mass_edges, cell_edges, by_z,
        by_luminosity, ln_mass_function, ln_galaxies, ln_hosts, sequence_slope, sequence_width,
        absorber, ln_agreement,
    ):
        self.absorber, self.ln_agreement = absorber, ln_agreement
        self.with_mass, self.faintest, self.blur = with_mass, faintest, blur
        self.slab_edges, self.slab_bins = slab_edges, slab_bins
        self.mass_edges, self.cell_edges = mass_edges, cell_edges
        self.by_z, self.by_luminosity = by_z, by_luminosity
        self.ln_mass_function = ln_mass_function
        self.with_galaxies = ln_galaxies is not None
        self.ln_galaxies, self.ln_hosts = ln_galaxies, ln_hosts
        self.sequence_slope, self.sequence_width = sequence_slope, sequence_width


cdef struct Placed:
    # What follows from the points' redshifts and fluxes.
    double ln_z[LANES]
    double log_lx[LANES]
    double ln_mass_function[LANES]
    int slab[LANES]
    int node[LANES]  # of N_H


cdef inline void place(Model model, Points* points, Placed* placed) noexcept nogil:
    """Find the luminosities, and weight the points by dV/dz."""
    cdef double ln_volume[LANES]
    cdef double ln_agreement[LANES]
    cdef int lane
    keep_within(model.slab_edges, points.z, points.weight)
    locate(model.slab_edges, points.z, placed.slab)
    for lane in range(LANES):
        placed.ln_z[lane] = vector_log(max(points.z[lane], 1e-9))
    look_up(model.by_z, NULL, 0, placed.ln_z, ln_volume)
    look_up(model.by_z, NULL, 1, placed.ln_z, placed.log_lx)
    for lane in range(LANES):
        placed.log_lx[lane] += points.log_flux[lane]
        points.ln_weight[lane] += ln_volume[lane]
    if model.ln_agreement is not None:
        look_up(model.ln_agreement, NULL, 0, points.log_flux, ln_agreement)
        for lane in range(LANES):
            points.ln_weight[lane] += ln_agreement[lane]
    if model.with_mass:
        keep_within(model.mass_edges, points.log_mass, points.weight)
        look_up(model.ln_mass_function, placed.slab, 0, points.log_mass, placed.ln_mass_function)


cdef inline void add_blurred(
    Lookup blur, const_doubles x, const_doubles weight, const int* first, Row* row
) noexcept nogil:
    """The black hole's scatter is integrated exactly: undoing it would amplify any noise."""
    cdef double chance[LANES]
    cdef int cell, lane
    for cell in range(blur.values.shape[0]):
        look_up(blur, NULL, cell, x, chance)
        for lane in range(LANES):
            if chance[lane] > 1e-9:
                add_to(row, first[lane] + cell, weight[lane] * chance[lane])


cdef inline void add_agn(
    Model model, Points* points, Placed* placed, Row* row
) noexcept nogil:
    """Add each point's weight to its cell of λ, or of luminosity. Absorption changes the points."""
    cdef double x[LANES]
    cdef double weight[LANES]
    cdef int cell[LANES]
    cdef int first[LANES]  # cell of the point's redshift and mass bin
    cdef int lane, cells = <int>model.cell_edges.shape[0] - 1
    cdef int mass_bins = <int>model.mass_edges.shape[0] - 1
    if model.absorber is not None:
        model.absorber.undo(placed.node, placed.ln_z, placed.log_lx, points.weight)
    if model.with_mass:
        look_up(model.by_luminosity, NULL, 0, placed.log_lx, x)
        look_up(model.by_luminosity, NULL, 1, placed.log_lx, weight)
        for lane in range(LANES):
            x[lane] -= points.log_mass[lane]
            weight[lane] += placed.ln_mass_function[lane]
    else:
        for lane in range(LANES):
            x[lane], weight[lane] = placed.log_lx[lane], 0
    for lane in range(LANES):
        weight[lane] = points.weight[lane] * vector_exp(weight[lane] + points.ln_weight[lane])
    locate(model.mass_edges, points.log_mass, first)
    for lane in range(LANES):
        first[lane] = (model.slab_bins[placed.slab[lane]] * mass_bins + first[lane]) * cells
    if model.blur is not None:
        add_blurred(model.blur, x, weight, first, row)
        return
    keep_within(model.cell_edges, x, weight)
    locate(model.cell_edges, x, cell)
    for lane in range(LANES):
        add_to(row, first[lane] + cell[lane], weight[lane])


cdef inline double sum_galaxies(
    Model model, const Points* points, const Placed* placed, const Source* source
) noexcept nogil:
    """The normal-galaxy term: φ_gal(L, z), times p(M | L, z) unless the source is `literal`."""
    cdef double x[LANES]
    cdef double ln_term[LANES]
    cdef double ln_hosts[LANES]
    cdef double total = 0, d, slope = model.sequence_slope, precision = 1 / model.sequence_width
    cdef long faint = 0
    cdef int lane
    look_up(model.by_z, NULL, 2, placed.ln_z, x)
    for lane in range(LANES):
        x[lane] = placed.log_lx[lane] - x[lane]
        faint += x[lane] < 2  # a hundred times the knee leaves a factor of e⁻¹⁰⁰
    if not faint:
        return 0
    look_up(model.ln_galaxies, NULL, 0, x, ln_term)
    if model.with_mass and not source.literal:
        look_up(model.by_z, NULL, 3, placed.ln_z, x)
        for lane in range(LANES):
            x[lane] = placed.log_lx[lane] - x[lane]
        look_up(model.ln_hosts, placed.slab, 0, x, ln_hosts)
        for lane in range(LANES):
            d = (x[lane] - slope * points.log_mass[lane]) * precision
            ln_term[lane] += placed.ln_mass_function[lane] - 0.5 * d * d - ln_hosts[lane]
    for lane in range(LANES):
        x[lane] = points.weight[lane] * vector_exp(ln_term[lane] + points.ln_weight[lane])
    for lane in range(LANES):
        total += x[lane]
    return total


cdef inline void draw_points(
    Model model, const Source* source, Py_ssize_t index, Tabulated redshifts, Tabulated masses,
    const double* u, Points* points,
) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        points.weight[lane], points.ln_weight[lane] = 1, 0
        points.log_mass[lane] = 0
    if redshifts is None:
        draw_normal(&source.z, u, model.slab_edges, points.z, points)
    else:
        redshifts.draw(index, u, points.z, points)
    draw_flux(&source.flux, u + 2 * LANES, u + 3 * LANES, model.faintest, points)
    if not model.with_mass:
        return
    if masses is None:
        draw_normal(&source.mass, u + LANES, model.mass_edges, points.log_mass, points)
    else:
        masses.draw(index, u + LANES, points.log_mass, points)


cdef inline void shift_lattice(
    const double* lattice, Py_ssize_t stride, const double* shifts, doubles u
) noexcept nogil:
    """One batch of points on each axis, kept clear of 0 and 1."""
    cdef int axis, lane
    cdef double v
    for axis in range(AXES):
        for lane in range(LANES):
            v = lattice[axis * stride + lane] + shifts[axis]
            u[axis * LANES + lane] = min(max(v - 1 if v >= 1 else v, 1e-12), 1 - 1e-12)


def integrate(
    Model model,
    const double[:, ::1] sources,
    Tabulated redshifts,
    Tabulated masses,
    const double[:, ::1] lattice,
    const double[:, :, ::1] shifts,
    int columns,
):
    """Each source's integrals over the cells and, in the last of the `columns`, the galaxy term.

    `sources` has a `Source` in each row. `lattice` is [axis, point], and `shifts` is
    [source, replicate, axis].

    Returns the entries of a sparse matrix: their number in each row, their columns, their values
    as [entry, replicate], and what each row was divided by.
    """
    cdef Py_ssize_t index, batch, rows = sources.shape[0], count = lattice.shape[1]
    if sources.shape[1] * sizeof(double) != sizeof(Source) or count % LANES:
        raise ValueError("the sources or the lattice are not laid out as the kernel expects")
    cdef Py_ssize_t most = columns if model.blur is not None else min(columns, COPIES * count + 1)
    ends, scales = np.zeros(rows + 1, np.intc), np.empty(rows)
    cells, replicates = np.empty(rows * most, np.intc), np.empty((rows * most, COPIES), np.float32)
    cdef int[::1] end = ends, cell = cells
    cdef int[:, ::1] places = np.full((2, columns), -1, np.intc)
    cdef float[:, ::1] value = replicates
    cdef double[::1] scale = scales, sums = np.zeros(most * COPIES)
    cdef Row row = Row(&places[0, 0], &places[1, 0], &sums[0], 0, 0)
    cdef double u[AXES * LANES]
    cdef const double* shift
    cdef const Source* source
    cdef Points points
    cdef Placed placed
    cdef int replicate, entries = 0
    cdef double galaxies = 0
    with nogil:
        for index in range(rows):
            source = <const Source*>&sources[index, 0]
            if redshifts is not None:
                redshifts.prepare(index)
            if masses is not None and model.with_mass:
                masses.prepare(index)
            for replicate in range(COPIES):
                row.replicate, shift = replicate, &shifts[index, replicate, 0]
                for batch in range(count // LANES):
                    shift_lattice(&lattice[0, batch * LANES], count, shift, u)
                    if model.absorber is not None:
                        model.absorber.draw(u + 3 * LANES, placed.node)
                    draw_points(model, source, index, redshifts, masses, u, &points)
                    place(model, &points, &placed)
                    if model.with_galaxies:
                        galaxies = sum_galaxies(model, &points, &placed, source)
                    add_agn(model, &points, &placed, &row)
                    if model.with_galaxies:
                        add_to(&row, columns - 1, galaxies)
            scale[index] = close_row(&row, &cell[0], &value[0, 0], &entries) / count
            end[index + 1] = entries
    return np.diff(ends), cells[:entries].copy(), replicates[:entries].copy(), scales


def score_products(rows, const double[::1] factors, basis):
    """SᵀS for S = diag(factors) @ rows @ basis, of two CSR matrices, without storing S."""
    cdef const int[::1] starts = rows.indptr.astype(np.intc, copy=False)
    cdef const int[::1] cells = rows.indices.astype(np.intc, copy=False)
    cdef const int[::1] firsts = basis.indptr.astype(np.intc, copy=False)
    cdef const int[::1] knots = basis.indices.astype(np.intc, copy=False)
    cdef const double[::1] values = rows.data, weights = basis.data
    cdef Py_ssize_t size = basis.shape[1], row, entry, term, knot, low, high
    upper = np.zeros((size, size))
    cdef double[:, ::1] out = upper
    cdef double[::1] score = np.zeros(size)
    cdef double value
    with nogil:
        for row in range(factors.shape[0]):
            low, high = size, 0
            for entry in range(starts[row], starts[row + 1]):
                value = factors[row] * values[entry]
                for term in range(firsts[cells[entry]], firsts[cells[entry] + 1]):
                    knot = knots[term]
                    score[knot] += value * weights[term]
                    low, high = min(low, knot), max(high, knot + 1)
            for knot in range(low, high):
                if score[knot] != 0:
                    add_scaled(&out[knot, knot], score[knot], &score[knot], high - knot)
                    score[knot] = 0
    return upper + np.triu(upper, 1).T
