//! Method calls on D-Bus, each with a timeout.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::Connection;
use zbus::connection::Builder;
use zbus::wire::{DynamicType, Type, as_variant};

const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn session() -> Result<Connection> {
    connect(Builder::session()).await
}

pub async fn system() -> Result<Connection> {
    connect(Builder::system()).await
}

async fn connect(builder: Builder<'_>) -> Result<Connection> {
    Ok(tokio::time::timeout(TIMEOUT, builder.method_timeout(TIMEOUT).build()).await??)
}

/// One interface of one object.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub bus: &'a Connection,
    pub service: &'a str,
    pub path: &'a str,
    pub interface: &'a str,
}

impl Object<'_> {
    pub async fn call<R: DeserializeOwned + Type>(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<R> {
        let Object { bus, service, path, interface } = *self;
        let reply =
            bus.call_method(Some(service), path, Some(interface), method, arguments).await?;
        Ok(reply.body().deserialize()?)
    }

    pub async fn get<T: DeserializeOwned + Type>(&self, property: &str) -> Result<T> {
        let Object { bus, service, path, interface } = *self;
        let (properties, name) = ("org.freedesktop.DBus.Properties", (interface, property));
        let reply = bus.call_method(Some(service), path, Some(properties), "Get", &name).await?;
        Ok(reply.body().deserialize::<as_variant::Deserialize<T>>()?.0)
    }
}
