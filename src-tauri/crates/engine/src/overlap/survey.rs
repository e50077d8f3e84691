//! Groups the threads that overlap. Pure. Groups, unlike pairs, grow only in step with the threads.

use std::{cmp::Reverse, collections::HashMap};

use t3threads_api::commands::ConflictKind;

use super::{Worker, footprint::File};

/// Lines are compared among this many threads of a group, as that takes every pair.
pub const COMPARED: usize = 8;

pub struct Group<'a> {
    pub kind: ConflictKind,
    /// Indices of workers, in their order.
    pub members: Vec<usize>,
    /// Those with the same lines first, and generated ones last.
    pub files: Vec<&'a File>,
    /// How many of `files` have the same lines changed.
    pub same_lines: usize,
}

impl Group<'_> {
    pub fn is_generated(&self) -> bool {
        self.kind == ConflictKind::SameFiles && self.files.iter().all(|file| file.generated)
    }
}

/// Running threads first, then the newest.
pub fn sort(workers: &mut [Worker]) {
    workers.sort_unstable_by_key(|worker| (!worker.running, Reverse(worker.row.updated_at), worker.key));
}

/// Every conflict, worst first.
pub fn conflicts(workers: &[Worker]) -> Vec<Group<'_>> {
    // Threads in one checkout see each other's edits, so there is nothing to merge between them.
    let apart =
        |members: &[usize]| members.iter().any(|&one| workers[one].checkout != workers[members[0]].checkout);
    let mut groups = by_files(workers, |_, _| true, apart);
    groups.extend(by_folder(workers));
    worst_first(workers, groups)
}

/// Whoever has changed the wanted files, worst first.
pub fn touching(workers: &[Worker], wanted: impl Fn(&Worker, &File) -> bool) -> Vec<Group<'_>> {
    worst_first(workers, by_files(workers, wanted, |_| true))
}

/// One group for each set of threads that has some files to itself.
fn by_files(
    workers: &[Worker],
    wanted: impl Fn(&Worker, &File) -> bool,
    counts: impl Fn(&[usize]) -> bool,
) -> Vec<Group<'_>> {
    let mut touches: Vec<(u64, usize, &File)> = Vec::new();
    for (index, worker) in workers.iter().enumerate() {
        let files = worker.footprint.files.iter().filter(|file| wanted(worker, file));
        touches.extend(files.map(|file| (file.tag ^ worker.repository, index, file)));
    }
    touches.sort_unstable_by_key(|(tag, index, _)| (*tag, *index));
    let (mut sets, mut members) = (HashMap::<Vec<usize>, Vec<&File>>::new(), Vec::new());
    for same in touches.chunk_by(|a, b| a.0 == b.0) {
        members.clear();
        members.extend(same.iter().map(|(_, index, _)| *index));
        if counts(&members) {
            sets.entry(members.clone()).or_default().push(same[0].2);
        }
    }
    sets.into_iter().map(|(members, files)| group(workers, ConflictKind::SameFiles, members, files)).collect()
}

fn by_folder(workers: &[Worker]) -> Vec<Group<'_>> {
    let mut folders: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, worker) in workers.iter().enumerate().filter(|(_, worker)| worker.running) {
        folders.entry(worker.folder).or_default().push(index);
    }
    let shared = |members: Vec<usize>| {
        // Their checkpoints hold everyone's edits. Only their tools tell who changed what.
        let files = members.iter().flat_map(|&member| &workers[member].footprint.files);
        let mut edited: Vec<_> = files.filter(|file| file.editing).collect();
        edited.sort_unstable_by_key(|file| file.tag);
        let twice = edited.chunk_by(|a, b| a.tag == b.tag).filter_map(|same| same.get(1).copied()).collect();
        group(workers, ConflictKind::SameCheckout, members, twice)
    };
    folders.into_values().filter(|members| members.len() > 1).map(shared).collect()
}

fn group<'a>(
    workers: &[Worker],
    kind: ConflictKind,
    members: Vec<usize>,
    mut files: Vec<&'a File>,
) -> Group<'a> {
    let compared = || members.iter().take(COMPARED).map(|&member| &workers[member]);
    let clash = |file: &File, a: &Worker, b: &Worker| {
        let (ours, theirs) = (a.lines.as_ref()?.get(&file.tag)?, b.lines.as_ref()?.get(&file.tag)?);
        ours.iter().any(|one| theirs.iter().any(|other| one.touches(*other))).then_some(())
    };
    let clashes = |file: &File| {
        let mut known = compared().filter(|a| !file.generated && a.lines.is_some());
        known.any(|a| compared().any(|b| a.checkout < b.checkout && clash(file, a, b).is_some()))
    };
    files.sort_by_cached_key(|&file| (!clashes(file), file.generated, &file.path));
    Group { same_lines: files.partition_point(|file| clashes(file)), kind, members, files }
}

fn worst_first<'a>(workers: &[Worker], mut groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
    groups.sort_by_cached_key(|group| {
        let running = group.members.iter().take(2).filter(|&&member| workers[member].running).count();
        let calm = group.same_lines == 0 && (group.kind == ConflictKind::SameFiles || group.files.is_empty());
        let first =
            (group.members[0], group.members.get(1).copied(), group.files.first().map(|file| &file.path));
        (group.is_generated(), calm, Reverse(running), Reverse(group.files.len()), first)
    });
    groups
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, sync::Arc};

    use proptest::prelude::*;

    use super::*;
    use crate::overlap::footprint::Footprint;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn groups_agree_with_comparing_every_pair(
            threads in prop::collection::vec((0..2_u64, 0..3_u64, prop::collection::vec("[a-c](\\.lock)?", 0..4)), 0..7),
        ) {
            let worker = |(repository, checkout, edits): &(u64, u64, Vec<String>)| {
                let footprint = Arc::new(Footprint::new(&[], edits, "/r".as_ref(), "/r".as_ref()));
                Worker { repository: *repository, checkout: *checkout, footprint, ..Worker::default() }
            };
            let workers: Vec<_> = threads.iter().map(worker).collect();
            let groups = conflicts(&workers);
            prop_assert!(groups.is_sorted_by_key(Group::is_generated));
            for (a, b) in (0..threads.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let both = groups.iter().filter(|group| group.members.contains(&a) && group.members.contains(&b));
                let found: BTreeSet<_> = both.flat_map(|group| &group.files).map(|file| &*file.path).collect();
                let (a, b) = (&threads[a], &threads[b]);
                let shared = a.2.iter().filter(|path| a.0 == b.0 && b.2.contains(path)).map(|path| &**path);
                prop_assert!(a.1 == b.1 || found == shared.collect());
            }
            for group in groups {
                prop_assert!(group.members.iter().any(|&one| threads[one].1 != threads[group.members[0]].1));
            }
        }
    }
}
