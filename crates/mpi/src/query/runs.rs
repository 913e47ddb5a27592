//! Finds a group's members without searching the world for each.
//!
//! Open MPI translates a rank by walking through the other group, so a whole group costs its size
//! times the world's. But most groups are runs of evenly spaced ranks, and a guess can be confirmed
//! by translating into a small group that holds only the guessed ones.

use std::ffi::c_int;

/// The most members that are guessed at a time.
pub const MAX_GUESSED: c_int = 16;

/// The world rank of each of `size` members. `search` finds one, or gives a negative number.
/// `confirm` says how many of the members from one on are those of a guess.
pub fn members(
    size: c_int,
    world_size: c_int,
    mut search: impl FnMut(c_int) -> c_int,
    mut confirm: impl FnMut(c_int, &[c_int]) -> usize,
) -> Vec<c_int> {
    let mut members = Vec::with_capacity(size as usize);
    let mut is_in_run = false;
    while members.len() < size as usize {
        let next = members.len() as c_int;
        let guess: Vec<c_int> = match members[..] {
            [.., before, last] if is_in_run && before >= 0 && last >= 0 => {
                std::iter::successors(Some(last), |rank: &c_int| rank.checked_add(last - before))
                    .skip(1)
                    .take(MAX_GUESSED.min(size - next) as usize)
                    .take_while(|rank| (0..world_size).contains(rank))
                    .collect()
            }
            _ => Vec::new(),
        };
        if guess.is_empty() {
            members.push(search(next));
            is_in_run = true;
        } else {
            let confirmed = confirm(next, &guess);
            members.extend(&guess[..confirmed]);
            is_in_run = confirmed == guess.len();
        }
    }
    members
}

#[test]
fn any_group_is_found_and_a_run_takes_two_searches() {
    let searches_for = |group: Vec<c_int>| {
        let mut searches = 0;
        let search = |member: c_int| {
            searches += 1;
            group[member as usize]
        };
        let confirm = |first: c_int, guess: &[c_int]| {
            assert!(guess.iter().all(|rank| (0..1000).contains(rank)));
            guess.iter().zip(&group[first as usize..]).take_while(|(a, b)| a == b).count()
        };
        assert_eq!(members(group.len() as c_int, 1000, search, confirm), group);
        searches
    };
    assert_eq!(searches_for((0..1000).collect()), 2);
    assert_eq!(searches_for((0..1000).rev().step_by(7).collect()), 2);
    assert_eq!(searches_for((0..1000).filter(|rank| rank % 100 < 40).collect()), 20);
    assert_eq!(searches_for(vec![998, 999, -32766, -32766, 1, 0, 5]), 7);
    searches_for((1..500).map(|rank| rank * rank % 997).take(400).collect());
}
