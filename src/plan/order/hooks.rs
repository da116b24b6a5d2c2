//! Hooks run one at a time, before and after the other changes.

use itertools::Itertools;

use super::{Orderer, is_write};
use crate::object::kinds;
use crate::plan::graph::{Node, Step, Strength};
use crate::plan::{Action, Change};
use crate::rules::HookEvent;
use crate::rules::hooks::is_hook;

/// The first step of an event's hooks, and the last.
type Span = (Vec<Node>, Vec<Node>);

impl Orderer<'_> {
    /// Chains the hooks of the events that pass, and ends them with the step that deletes what their policies say.
    pub(super) fn chain_hooks(&mut self, test: impl Fn(HookEvent) -> bool) -> Span {
        let mut hooks = self.select(|change| change.hook.as_ref().is_some_and(|hook| test(hook.event)));
        hooks.sort_by_key(|index| self.changes[*index].hook.as_ref().map(|hook| hook.position));
        let Some(last) = hooks.last() else { return Span::default() };
        for (earlier, later) in hooks.iter().tuple_windows() {
            self.builder.order(&[*earlier], &[*later], Strength::Required, "");
        }
        let end = vec![self.builder.add(Step::EndHooks(hooks.clone()))];
        self.builder.link(&self.builder.waits(&[*last]), &end, Strength::Required, "");
        (self.builder.applies(&hooks[..1]), end)
    }

    /// Returns the end of all hooks.
    pub(super) fn order_hooks(&mut self) -> Vec<Node> {
        let hooks = self.select(|change| change.hook.is_some());
        if hooks.is_empty() {
            return Vec::new();
        }
        let before = self.chain_hooks(HookEvent::is_before);
        let during = self.chain_hooks(|event| event == HookEvent::Sync);
        let after = self.chain_hooks(|event| !event.is_before() && event != HookEvent::Sync);
        let spans = [&before, &during, &after].into_iter().filter(|span| !span.0.is_empty()).collect_vec();
        for (earlier, later) in spans.iter().tuple_windows() {
            self.builder.link(&earlier.1, &later.0, Strength::Required, "");
        }

        let changes = self.changes;
        let is_other =
            |change: &Change| change.hook.is_none() && !change.is_cascade() && !matches!(change.action, Action::Retire);
        let holds_a_hook = |change: &Change| hooks.iter().any(|hook| change.object.contains(&changes[*hook].object));
        // As with Helm's crds/ and its namespace, new ones are there before any hook.
        let is_ground = |change: &Change| {
            is_write(change)
                && change.object.is_container()
                && (matches!(change.action, Action::Create(_)) || holds_a_hook(change))
        };
        // A post-delete hook needs its Namespace and its CRD, and may use what other hooks have left.
        let outlasts = |change: &Change| {
            let object = &change.object;
            !after.0.is_empty()
                && change.is_delete()
                && (object.is(kinds::NAMESPACE) || is_hook(object) || holds_a_hook(change))
        };
        let (ground, last) = (self.select(is_ground), self.select(|change| is_other(change) && outlasts(change)));
        let rest = self.select(|change| is_other(change) && !is_ground(change) && !outlasts(change));
        let first = spans.first().map_or_default(|span| span.0.clone());
        self.builder.link(&self.builder.waits(&ground), &first, Strength::Preferred, "Namespaces and CRDs");
        self.builder.link(&before.1, &self.builder.applies(&rest), Strength::Preferred, "the hooks before");
        self.builder.link(&self.builder.applies(&self.select(is_write)), &during.0, Strength::Preferred, "writing");
        self.builder.link(
            &self.builder.waits(&self.with_cascades(&rest)),
            &after.0,
            Strength::Preferred,
            "all but the hooks",
        );
        self.builder.link(&after.1, &self.builder.applies(&last), Strength::Preferred, "the hooks after");

        // A hook may have made something that the deletions after it would take along.
        for (span, following) in [(&before, &rest), (&after, &last)].into_iter().filter(|(span, _)| !span.1.is_empty())
        {
            let roots = following.iter().copied().filter(|index| changes[*index].is_delete()).collect_vec();
            let check = self.builder.check(roots.clone(), true, &roots);
            self.builder.link(&span.1, &check, Strength::Preferred, "");
        }
        spans.last().map_or_default(|span| span.1.clone())
    }
}
