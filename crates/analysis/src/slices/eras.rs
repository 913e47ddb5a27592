//! Charges the costs whose chains of waits reach into folded time.
//!
//! The run is divided into a few *eras*, and folded waiting counts as time in its era's path. So where
//! a cause had waited before the margin, that path gets the cost. It is a debt of the rank to those that
//! it waited for in that era, and is handed on by the era's averages: to each in proportion to the
//! waiting, there to its delays, and as far as that rank had waited itself, on again.

use std::collections::{BTreeMap, VecDeque};

use laggard_model::{CallTree, RegionKind};
use rustc_hash::FxHashMap;

use super::sums::merge_costs;
use crate::delays::{Cost, Link};

/// Each keeps as many rows as the report has. More would follow a changing program more closely.
pub(super) const ERAS: usize = 16;
/// A debt below this share of all is left unexplained.
const MIN_DEBT_SHARE: f64 = 1e-9;
/// So is what remains after this many steps for each link, as in ranks that only wait for one another.
const MAX_STEPS_PER_LINK: usize = 2000;

/// The tree with the path of each era after all others.
pub(super) fn add_paths(mut tree: CallTree) -> CallTree {
    for era in 0..ERAS {
        // No function has a name like this, so the path is new.
        let region = tree.region(&format!("\0era {era}"), RegionKind::Function);
        tree.child(None, region);
    }
    tree
}

#[derive(Default)]
struct Era {
    /// By waiter and cause.
    links: BTreeMap<(u32, u32), Link>,
    /// Its short-term costs.
    delays: Vec<Cost>,
    /// By the code of the kind that was finally suffered, and by rank.
    debts: BTreeMap<u32, BTreeMap<u32, f64>>,
}

pub(super) struct Eras {
    first_path: u32,
    all: [Era; ERAS],
}

impl Eras {
    pub fn new(tree: &CallTree) -> Eras {
        Eras { first_path: tree.path_count() as u32, all: Default::default() }
    }

    /// Takes the debts out of a slice's `costs`, and notes its averages.
    pub fn add(&mut self, era: usize, costs: &mut Vec<Cost>, links: Vec<Link>, weight: f64) {
        for debt in costs.extract_if(.., |cost| cost.path >= self.first_path) {
            let debts = &mut self.all[(debt.path - self.first_path) as usize].debts;
            *debts.entry(debt.kind).or_default().entry(debt.rank).or_default() +=
                weight * (debt.short_term + debt.long_term);
        }
        let era = &mut self.all[era];
        for link in links {
            let sum = era.links.entry((link.waiter, link.cause)).or_insert(Link {
                direct: 0.0,
                indirect: 0.0,
                ..link
            });
            sum.direct += link.direct;
            sum.indirect += link.indirect;
        }
        let delays = costs.iter().filter(|cost| cost.short_term > 0.0);
        era.delays.extend(delays.map(|&cost| Cost { kind: 0, ..cost }));
        merge_costs(&mut era.delays);
    }

    /// Adds the debts to `costs`, as long-term ones. Gives what reaches no delay.
    pub fn settle(self, costs: &mut Vec<Cost>) -> f64 {
        let mut unexplained = 0.0;
        for era in &self.all {
            for (&kind, debts) in &era.debts {
                unexplained += debts.values().sum::<f64>();
                let charges = era.hand_on(debts);
                for delays in era.delays.chunk_by(|a, b| a.rank == b.rank) {
                    let Some(&charge) = charges.get(&{ delays[0].rank }) else { continue };
                    let all: f64 = delays.iter().map(|delay| delay.short_term).sum();
                    unexplained -= charge;
                    costs.extend(delays.iter().map(|&delay| Cost {
                        short_term: 0.0,
                        long_term: charge * delay.short_term / all,
                        kind,
                        ..delay
                    }));
                }
            }
            merge_costs(costs);
        }
        unexplained.max(0.0)
    }
}

impl Era {
    /// What the delays of each rank answer for.
    fn hand_on(&self, debts: &BTreeMap<u32, f64>) -> FxHashMap<u32, f64> {
        let least = MIN_DEBT_SHARE * debts.values().sum::<f64>();
        let mut owed: FxHashMap<u32, f64> =
            debts.iter().map(|(&rank, &debt)| (rank, debt)).collect();
        let mut debtors: VecDeque<u32> = debts.keys().copied().collect();
        let mut charges = FxHashMap::default();
        let mut steps_left = MAX_STEPS_PER_LINK * self.links.len();
        while steps_left > 0
            && let Some(debtor) = debtors.pop_front()
        {
            let debt = owed.remove(&debtor).unwrap_or(0.0);
            let links = self.links.range((debtor, 0)..=(debtor, u32::MAX)).map(|(_, link)| link);
            let waiting: f64 = links.clone().map(|link| link.direct + link.indirect).sum();
            for link in links.filter(|_| debt > least) {
                steps_left = steps_left.saturating_sub(1);
                *charges.entry(link.cause).or_default() += debt * link.direct / waiting;
                *owed.entry(link.cause).or_insert_with(|| {
                    debtors.push_back(link.cause);
                    0.0
                }) += debt * link.indirect / waiting;
            }
        }
        charges
    }
}
