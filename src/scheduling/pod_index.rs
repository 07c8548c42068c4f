//! Finds the pods that a term or a spread constraint may select, and the anti-affinity terms that
//! may select a pod, without a look at every pod.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use crate::snapshot::{Object, Pod, PodQuery, PodTerm};
use crate::text::Str;

type Pods<'a> = Rc<[&'a Object<Pod>]>;
type ByValue<'a> = HashMap<&'a str, Pods<'a>>;

/// The pods that have one required anti-affinity term, with the same meaning.
pub struct Avoiders<'a> {
    pub number: usize,
    pub term: &'a PodTerm,
    pub pods: Vec<&'a Object<Pod>>,
}

/// A namespace and a label, as far as each pod that a term selects must have them.
type Clue<'a> = (Option<&'a Str>, Option<(&'a str, &'a str)>);

pub struct PodIndex<'a> {
    pods: Pods<'a>,
    by_namespace: OnceCell<ByValue<'a>>,
    /// A key is indexed when it is first asked for.
    by_label: RefCell<HashMap<&'a str, ByValue<'a>>>,
    avoiders: OnceCell<HashMap<Clue<'a>, Vec<Avoiders<'a>>>>,
}

impl<'a> PodIndex<'a> {
    pub fn new(pods: impl Iterator<Item = &'a Object<Pod>>) -> Self {
        Self {
            pods: pods.collect(),
            by_namespace: OnceCell::new(),
            by_label: RefCell::default(),
            avoiders: OnceCell::new(),
        }
    }

    fn grouped_by(&self, value_of: impl Fn(&'a Object<Pod>) -> Option<&'a str>) -> ByValue<'a> {
        let mut lists: HashMap<&str, Vec<_>> = HashMap::default();
        for &pod in self.pods.iter() {
            if let Some(value) = value_of(pod) {
                lists.entry(value).or_default().push(pod);
            }
        }
        lists
            .into_iter()
            .map(|(value, pods)| (value, pods.into()))
            .collect()
    }

    /// Among these are all that the query selects.
    pub fn candidates(&self, query: &PodQuery<'a>) -> Pods<'a> {
        let in_namespace = query.namespace.map(|namespace| {
            let index = self
                .by_namespace
                .get_or_init(|| self.grouped_by(|pod| Some(pod.namespace())));
            index.get(namespace.as_str()).cloned().unwrap_or_default()
        });
        let with_label = |&(key, value): &(&'a str, &'a str)| {
            let mut by_label = self.by_label.borrow_mut();
            let index = by_label
                .entry(key)
                .or_insert_with(|| self.grouped_by(|pod| pod.label(key)));
            index.get(value).cloned().unwrap_or_default()
        };
        let lists = query.required.iter().map(with_label).chain(in_namespace);
        lists
            .min_by_key(|pods| pods.len())
            .unwrap_or_else(|| self.pods.clone())
    }

    /// Among these are all whose term selects the pod.
    pub fn avoiders_of(&self, pod: &'a Object<Pod>) -> impl Iterator<Item = &Avoiders<'a>> {
        let index = self.avoiders.get_or_init(|| index_avoiders(&self.pods));
        let labels = pod.all_labels().map(Some).chain([None]);
        labels
            .flat_map(|label| [(Some(pod.namespace()), label), (None, label)])
            .filter_map(|clue| index.get(&clue))
            .flatten()
    }
}

/// Each term is filed under the label that the fewest other terms require.
fn index_avoiders<'a>(pods: &[&'a Object<Pod>]) -> HashMap<Clue<'a>, Vec<Avoiders<'a>>> {
    let mut alike: HashMap<_, Vec<&Object<Pod>>> = HashMap::default();
    for &pod in pods {
        for term in pod.avoided_pods() {
            alike.entry((term, term.query(pod))).or_default().push(pod);
        }
    }
    let mut terms_with: HashMap<(&str, &str), usize> = HashMap::default();
    for &label in alike.keys().flat_map(|(_, query)| &query.required) {
        *terms_with.entry(label).or_default() += 1;
    }
    let mut index: HashMap<Clue<'_>, Vec<_>> = HashMap::default();
    for (number, ((term, query), pods)) in alike.into_iter().enumerate() {
        let required = query.required.into_iter();
        let rarest = required.min_by_key(|label| terms_with[label]);
        let filed = index.entry((query.namespace, rarest)).or_default();
        filed.push(Avoiders { number, term, pods });
    }
    index
}
