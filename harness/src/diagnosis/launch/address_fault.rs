//! The ways to get an operand's addresses wrong, and the words for each.

use std::collections::BTreeSet;

use num_integer::lcm;

use crate::case::{DST, Holds, Operand};
use crate::diagnosis::text::counted;
use crate::subject::{BuiltSubject, View};

/// A way to get an operand's addresses wrong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AddressFault {
    NoOffset,
    OffsetRounded(usize),
    Offset16,
    OffsetTimes(usize),
    OffsetOver(usize),
    /// The index along a dimension is left out.
    NoIndex(usize),
    Tight(usize),
    /// The first dimension takes the second's stride.
    StrideOf(usize, usize),
    /// A dimension takes another operand's stride.
    Borrowed(usize, Operand, Unit),
    /// Items are this many bytes apart, and rows and batches follow suit.
    Step(usize),
    Shifted(isize),
    /// A stride is this many items too long.
    Longer(usize, isize),
    /// A stride is multiplied by the first number, and divided by the second.
    Scaled(usize, usize, usize),
    /// A stride is rounded up to a multiple of this many items.
    Padded(usize, usize),
    /// The index along a dimension is rounded down to a multiple of this.
    Grouped(usize, usize),
    /// It is taken modulo this.
    Wrapped(usize, usize),
}

/// What becomes of a borrowed stride.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unit {
    Bytes,
    /// It counts the lender's items, and is taken to count the borrower's.
    Items,
    ItemsAsBytes,
}

/// What a fault applies to: an operand, or one field of its blocks.
#[derive(Clone, Copy)]
pub(super) struct Addressed(pub Operand, pub Option<usize>);

impl AddressFault {
    /// The plainest first.
    pub fn all(subject: &BuiltSubject<'_>, view: &View) -> impl Iterator<Item = Self> + use<> {
        let item = view.item;
        let mut faults = vec![Self::NoOffset, Self::Offset16];
        // An aligned offset may also have to be a whole number of items.
        let alignments = [2, 4, 8, 16, 32, 64, 256].into_iter().flat_map(|to| [to, lcm(to, item)]);
        faults.extend(alignments.map(Self::OffsetRounded));
        faults.extend(
            [2, 4, item].into_iter().flat_map(|by| [Self::OffsetTimes(by), Self::OffsetOver(by)]),
        );
        faults.extend((0..4).map(Self::Tight).chain((0..4).map(Self::NoIndex)));
        faults.extend([(1, 2), (2, 1), (2, 3), (3, 2), (3, 1)].map(|(a, b)| Self::StrideOf(a, b)));
        let sizes = subject.scheme.fields.iter().map(|field| field.size);
        let steps = [
            subject.scheme.block_bytes,
            item / 2,
            2 * item,
            item.next_power_of_two(),
            item.next_multiple_of(16),
        ];
        faults.extend(
            steps
                .into_iter()
                .chain(sizes)
                .chain(item.saturating_sub(4).max(1)..=item + 4)
                .map(Self::Step),
        );
        // The sizes of other schemes' blocks, and of a block that lacks one of its fields.
        let others = qconform_reference::schemes().iter().map(|scheme| scheme.block_bytes);
        let lacking = subject.scheme.fields.iter().map(|field| item.saturating_sub(field.size));
        let near = (item.saturating_sub(32)..item + 32).filter(|_| item > 4);
        faults.extend(
            others
                .chain(lacking)
                .chain(near)
                .filter(|&bytes| item > 4 && bytes > 0)
                .map(Self::Step),
        );
        for d in 1..4 {
            let factors = [2, 4, item, subject.scheme.block_len]
                .into_iter()
                .flat_map(|by| [(by, 1), (1, by)]);
            faults.extend(
                factors
                    .map(|(times, over)| Self::Scaled(d, times, over))
                    .chain([1, -1].map(|by| Self::Longer(d, by))),
            );
            faults.extend([2, 4, 8, 16, 32].map(|to| Self::Padded(d, to)));
        }
        for (d, power) in (0..3).flat_map(|d| (1..=8).map(move |power| (d, power))) {
            faults.extend([Self::Grouped(d, 1 << power), Self::Wrapped(d, 1 << power)]);
        }
        faults.extend(
            [item as isize, 1, 2, 4]
                .into_iter()
                .flat_map(|by| [Self::Shifted(by), Self::Shifted(-by)]),
        );
        for lender in subject.op.facts().operands.iter().map(|spec| spec.operand) {
            for unit in [Unit::Bytes, Unit::Items, Unit::ItemsAsBytes] {
                faults.extend((1..4).map(|d| Self::Borrowed(d, lender, unit)));
            }
        }
        let mut distinct = BTreeSet::new();
        faults.into_iter().filter(move |fault| distinct.insert(*fault))
    }

    /// The index that is used in place of one along dimension `d`.
    pub fn index(self, d: usize, index: usize) -> usize {
        match self {
            Self::Grouped(own, by) if own == d => index / by * by,
            Self::Wrapped(own, by) if own == d => index % by,
            _ => index,
        }
    }

    /// Whether it shortens the offset. At a small offset, all such faults look alike.
    pub fn shortens_offset(self) -> bool {
        matches!(self, Self::NoOffset | Self::OffsetRounded(_) | Self::OffsetOver(_))
    }

    /// The view that the kernel would use, and how far it is shifted. `views` has those of others.
    pub fn apply(
        self,
        mut view: View,
        views: impl Fn(Operand) -> Option<View>,
    ) -> Option<(View, isize)> {
        let tight = |view: &View, d: usize| {
            if d == 0 { view.item } else { view.strides[d - 1] * view.extents[d - 1] }
        };
        let View { strides, item, .. } = view;
        let mut restride = |d: usize, stride: usize| {
            // Strides that were tight are likely worked out from the one below.
            let follows =
                [0, 1, 2, 3].map(|above| above > d && view.strides[above] == tight(&view, above));
            view.strides[d] = stride;
            for above in (d + 1..4).take_while(|&above| follows[above]) {
                view.strides[above] = tight(&view, above);
            }
        };
        match self {
            Self::Step(bytes) => restride(0, bytes),
            Self::Tight(d) => view.strides[d] = tight(&view, d),
            Self::NoOffset => view.offset = 0,
            Self::OffsetRounded(to) => view.offset -= view.offset % to,
            Self::Offset16 => view.offset &= 0xffff,
            Self::OffsetTimes(by) => view.offset *= by,
            Self::OffsetOver(by) => {
                // Single numbers are reached by their index.
                let step = if view.item <= 4 { view.item } else { 1 };
                view.offset = view.offset.checked_div(by * step)? * step;
            }
            Self::Borrowed(d, lender, unit) => {
                let lender = views(lender)?;
                view.strides[d] = match unit {
                    Unit::Bytes => lender.strides[d],
                    Unit::Items => lender.strides[d] / lender.item * view.item,
                    Unit::ItemsAsBytes => lender.strides[d] / lender.item,
                };
            }
            Self::NoIndex(d) => view.strides[d] = 0,
            Self::StrideOf(d, other) => view.strides[d] = view.strides[other],
            Self::Shifted(by) => return Some((view, by)),
            Self::Longer(d, by) => restride(d, strides[d].checked_add_signed(by * item as isize)?),
            Self::Scaled(d, times, over) => restride(d, strides[d] * times / over),
            Self::Padded(d, to) => restride(d, strides[d].next_multiple_of(to * item)),
            Self::Grouped(..) | Self::Wrapped(..) => {}
        }
        Some((view, 0))
    }

    pub fn words(
        self,
        subject: &BuiltSubject<'_>,
        Addressed(operand, field): Addressed,
        view: &View,
    ) -> String {
        let name = operand.name;
        let field = field.map(|field| subject.scheme.fields[field].name);
        let what = field.map_or(name.to_owned(), |field| format!("{name}.{field}"));
        let only = field.map_or(String::new(), |field| format!(", for the field {field}"));
        let used = if operand == DST { "written" } else { "read" };
        let holds = subject.spec(operand).holds;
        let item = if matches!(holds, Holds::Blocks | Holds::Values) { "block" } else { "element" };
        let along = |d: usize| match d {
            1 if !subject.constraints.is_flat() && holds != Holds::Indices => "row",
            0 | 1 => item,
            _ => "batch",
        };
        let stride =
            |d| format!("{what} is {used} with a wrong stride from {0} to {0} (nb{d})", along(d));
        match self {
            Self::NoOffset => format!("{name}.offset is ignored{only}"),
            Self::OffsetRounded(to) => {
                format!("{name}.offset is rounded down to a multiple of {to} bytes{only}")
            }
            Self::Offset16 => format!("{name}.offset is cut to 16 bits{only}"),
            Self::OffsetTimes(by) => {
                format!("{name}.offset counts {by} times{only} (check its unit)")
            }
            Self::OffsetOver(by) => {
                format!("{name}.offset is divided by {by}{only} (check its unit)")
            }
            Self::Tight(d) => format!("{name}.nb{d} is ignored{only}, and taken to leave no gap"),
            Self::NoIndex(0) => {
                format!("{what} is {used} from the first {item} of the row for every {item}")
            }
            Self::NoIndex(1) if subject.constraints.is_flat() => {
                format!("{what} is {used} from the first {item} for every {item}")
            }
            Self::NoIndex(1) if holds != Holds::Indices => {
                format!("{what} is {used} from the first row for every row")
            }
            Self::NoIndex(d) => format!(
                "{what} does not advance along its dimension {d} (index 0 is {used} for all)"
            ),
            Self::StrideOf(d, other) => {
                format!("{name}.nb{other} is used in place of {name}.nb{d}{only}")
            }
            Self::Borrowed(d, lender, unit) => {
                let unit = match unit {
                    Unit::Bytes => String::new(),
                    Unit::Items => format!(", as a count of {item}s,"),
                    Unit::ItemsAsBytes => ", divided by the size of its items,".to_owned(),
                };
                format!("{}.nb{d}{unit} is used in place of {name}.nb{d}{only}", lender.name)
            }
            Self::Step(bytes) => format!(
                "{what} is {used} at a stride of {} for each {item}, not {}",
                counted(bytes, "byte"),
                view.item
            ),
            Self::Longer(d, by) => {
                format!("{}, one {item} too {}", stride(d), if by > 0 { "long" } else { "short" })
            }
            Self::Scaled(d, times, 1) => format!("{}, {times} times too long", stride(d)),
            Self::Scaled(d, _, over) => format!("{}, divided by {over}", stride(d)),
            Self::Padded(d, to) => {
                format!("{}, rounded up to a multiple of {to} {item}s", stride(d))
            }
            Self::Grouped(d, by) => {
                format!("{what} is {used} from the first {} of each {by}", along(d))
            }
            Self::Wrapped(d, by) => {
                format!("{what} is {used} from {} n % {by} in place of {} n", along(d), along(d))
            }
            Self::Shifted(by) if by.unsigned_abs() == view.item => {
                format!("{what} is {used} one {item} too {}", if by < 0 { "early" } else { "late" })
            }
            Self::Shifted(by) => format!(
                "{what} is {used} {} too {}",
                counted(by.unsigned_abs(), "byte"),
                if by < 0 { "early" } else { "late" }
            ),
        }
    }
}
