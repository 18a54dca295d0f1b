//! The services of a run that are ready.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::http::Port;
use crate::observe::Refusal;
use crate::process::Isolation;

pub struct Service {
    pub unit: usize,
    /// They were free until it took them.
    pub ports: Vec<Port>,
    /// `None` for one in the working tree.
    pub isolation: Option<Arc<Isolation>>,
}

#[derive(Default)]
pub struct Served(Mutex<Vec<Service>>);

impl Served {
    fn all(&self) -> MutexGuard<'_, Vec<Service>> {
        crate::os::locked(&self.0)
    }

    pub fn add(&self, service: Service) {
        self.all().push(service);
    }

    pub fn remove(&self, unit: usize) {
        self.all().retain(|service| service.unit != unit);
    }

    pub fn ports(&self) -> Vec<Port> {
        self.all().iter().flat_map(|service| service.ports.clone()).collect()
    }

    /// The ports of the chosen services that a sandbox does not reach by itself.
    pub fn outside(&self, sandbox: &Arc<Isolation>, is_chosen: impl Fn(usize) -> bool) -> Vec<u16> {
        let mut numbers = Vec::new();
        for service in self.all().iter().filter(|service| is_chosen(service.unit)) {
            if !service.isolation.as_ref().is_some_and(|its| Arc::ptr_eq(its, sandbox)) {
                numbers.extend(service.ports.iter().map(|port| port.number));
            }
        }
        numbers
    }

    /// A connection that the sandbox has refused to one of the chosen services, with that service's unit.
    pub fn refused_connection(&self, is_chosen: impl Fn(usize) -> bool) -> Option<(usize, Refusal)> {
        for service in self.all().iter().filter(|service| is_chosen(service.unit)) {
            let mut refusals = service.isolation.iter().flat_map(|isolation| isolation.refusals());
            if let Some(refusal) = refusals.find(|refusal| matches!(refusal, Refusal::Connect(_))) {
                return Some((service.unit, refusal));
            }
        }
        None
    }
}
