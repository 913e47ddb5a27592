//! What a rank saw of the network, and what its governor did.

pub use laggard_format::network::{
    Connection, Governed, HELD, Signals, Transport, TransportSetting,
};
