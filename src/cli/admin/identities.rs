//! `stowd admin account`, `user`, `group`, `role`, `policy` and `key`. Each command is one call.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Format, Remote, inputs};

#[derive(Subcommand)]
pub enum Command {
    /// Manage accounts, each of which has its own buckets and users
    #[command(subcommand)]
    Account(Account),
    /// Manage users
    User(InAccount<User>),
    /// Manage groups
    Group(InAccount<Group>),
    /// Manage roles
    Role(InAccount<Role>),
    /// Manage policies, and attach them
    Policy(InAccount<Policy>),
    /// Manage access keys
    Key(InAccount<Key>),
}

#[derive(Args)]
pub struct InAccount<C: Subcommand> {
    /// The account, by name or id [default: the first]
    #[arg(long, global = true)]
    account: Option<String>,
    #[command(subcommand)]
    command: C,
}

#[derive(Subcommand)]
pub enum Account {
    /// List the accounts
    List,
    /// Make an account, and a key for its root user
    Add {
        name: String,
        /// An address by which ACLs can name it
        #[arg(long)]
        email: Option<String>,
        #[command(flatten)]
        halves: Halves,
    },
    /// Remove an account that has no buckets, users, groups, roles or policies
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum Entity {
    /// List them
    List,
    /// Show one
    Show { name: String },
    /// Remove one, with all that belongs to it
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum User {
    /// Make a user, and their first key
    Add {
        name: String,
        #[command(flatten)]
        key: NewKey,
    },
    #[command(flatten)]
    Entity(Entity),
}

#[derive(Subcommand)]
pub enum Group {
    /// Make a group
    Add { name: String },
    /// Put a user in a group
    AddMember { group: String, user: String },
    /// Take a user out of a group
    RemoveMember { group: String, user: String },
    #[command(flatten)]
    Entity(Entity),
}

#[derive(Subcommand)]
pub enum Role {
    /// Make a role
    Add {
        name: String,
        /// The policy that says who may assume it; - is standard input
        #[arg(long, value_name = "FILE")]
        trust: PathBuf,
        /// How long its sessions can last [default: 3600]
        #[arg(long, value_name = "SECONDS")]
        max_session: Option<u32>,
    },
    #[command(flatten)]
    Entity(Entity),
}

#[derive(Subcommand)]
pub enum Policy {
    /// List the account's policies and those that are built in
    List,
    /// Print a policy's document
    Show { name: String },
    /// Make a policy, or give it a new document; - is standard input
    Put { name: String, file: PathBuf },
    /// Remove a policy that is not attached
    Remove { name: String },
    /// Give a policy to a user, a group or a role
    Attach {
        name: String,
        #[command(flatten)]
        holder: Holder,
    },
    /// Take a policy from a user, a group or a role
    Detach {
        name: String,
        #[command(flatten)]
        holder: Holder,
    },
    /// Say whether a user or a role may do something, and which statement decides it
    Simulate(Simulation),
}

#[derive(Args)]
#[command(group(clap::ArgGroup::new("who").required(true).multiple(true)))]
pub struct Simulation {
    /// Such as s3:PutObject
    action: String,
    /// BUCKET, BUCKET/KEY or an ARN [default: *]
    resource: Option<String>,
    #[arg(long, group = "who")]
    user: Option<String>,
    #[arg(long, group = "who", conflicts_with = "user")]
    role: Option<String>,
    /// A policy to try, beside those that they have or alone; - is standard input
    #[arg(long, group = "who", value_name = "FILE")]
    draft: Option<PathBuf>,
    /// The prefix of a listing
    #[arg(long)]
    prefix: Option<String>,
    /// Where the request comes from [default: as this one]
    #[arg(long, value_name = "ADDRESS")]
    source_ip: Option<IpAddr>,
    /// Whether it comes over TLS [default: as this one]
    #[arg(long, value_name = "BOOL")]
    secure: Option<bool>,
}

#[derive(Subcommand)]
pub enum Key {
    /// List a user's keys, or all of the account's
    List { user: Option<String> },
    /// Make a key
    Add {
        #[arg(required_unless_present = "root")]
        user: Option<String>,
        /// For the account's root user
        #[arg(long, conflicts_with = "user")]
        root: bool,
        #[command(flatten)]
        key: NewKey,
    },
    /// Switch a key back on
    Enable { access_key: String },
    /// Switch a key off, and the sessions that were made with it
    Disable { access_key: String },
    /// Remove a key, and end the sessions that were made with it
    Remove { access_key: String },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Holder {
    #[arg(long)]
    user: Option<String>,
    #[arg(long)]
    group: Option<String>,
    #[arg(long)]
    role: Option<String>,
}

#[derive(Args)]
pub struct Halves {
    /// The new access key [default: generated]
    #[arg(long, value_name = "ID")]
    key_id: Option<String>,
    /// A file that holds the new secret key; - is standard input [default: generated, and shown once]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct NewKey {
    #[command(flatten)]
    halves: Halves,
    /// When the key stops working
    #[arg(long, value_name = "TIME", value_parser = inputs::moment)]
    expires: Option<Timestamp>,
    /// How long the key works, such as 90d
    #[arg(long, value_name = "SPAN", value_parser = inputs::from_now, conflicts_with = "expires")]
    expires_in: Option<Timestamp>,
}

impl Halves {
    fn add_to(self, mut fields: Value) -> Result<Value> {
        let secret = self.secret_file.as_deref().map(inputs::read).transpose()?;
        fields["secretKey"] = secret.as_deref().map(|text| text.trim_end_matches(['\r', '\n'])).into();
        fields["accessKey"] = self.key_id.into();
        Ok(fields)
    }
}

impl NewKey {
    fn add_to(self, mut fields: Value) -> Result<Value> {
        fields["expires"] = json!(self.expires.or(self.expires_in));
        self.halves.add_to(fields)
    }
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let (family, account, (verb, mut fields)) = match command {
        Command::Account(command) => ("account", None, account(command)?),
        Command::User(InAccount { account, command }) => ("user", account, user(command)?),
        Command::Group(InAccount { account, command }) => ("group", account, group(command)),
        Command::Role(InAccount { account, command }) => ("role", account, role(command)?),
        Command::Policy(InAccount { account, command }) => ("policy", account, policy(command)?),
        Command::Key(InAccount { account, command }) => ("key", account, key(command)?),
    };
    fields["account"] = account.into();
    let format = if (family, verb) == ("policy", "show") { Format::Json } else { format };
    format.print(&remote.call(&format!("{family}/{verb}"), &fields).await?)
}

/// The last part of a route, and its fields.
type Order = (&'static str, Value);

fn account(command: Account) -> Result<Order> {
    Ok(match command {
        Account::List => ("list", json!({})),
        Account::Add { name, email, halves } => ("add", halves.add_to(json!({"name": name, "email": email}))?),
        Account::Remove { name } => ("remove", json!({"name": name})),
    })
}

fn entity(command: Entity) -> Order {
    match command {
        Entity::List => ("list", json!({})),
        Entity::Show { name } => ("show", json!({"name": name})),
        Entity::Remove { name } => ("remove", json!({"name": name})),
    }
}

fn user(command: User) -> Result<Order> {
    Ok(match command {
        User::Add { name, key } => ("add", key.add_to(json!({"name": name}))?),
        User::Entity(command) => entity(command),
    })
}

fn group(command: Group) -> Order {
    match command {
        Group::Add { name } => ("add", json!({"name": name})),
        Group::AddMember { group, user } => ("add-member", json!({"name": group, "user": user})),
        Group::RemoveMember { group, user } => ("remove-member", json!({"name": group, "user": user})),
        Group::Entity(command) => entity(command),
    }
}

fn role(command: Role) -> Result<Order> {
    Ok(match command {
        Role::Add { name, trust, max_session } => {
            ("add", json!({"name": name, "trust": inputs::read(&trust)?, "maxSessionSeconds": max_session}))
        }
        Role::Entity(command) => entity(command),
    })
}

fn policy(command: Policy) -> Result<Order> {
    let held = |name, Holder { user, group, role }| json!({"name": name, "user": user, "group": group, "role": role});
    Ok(match command {
        Policy::List => ("list", json!({})),
        Policy::Show { name } => ("show", json!({"name": name})),
        Policy::Put { name, file } => ("put", json!({"name": name, "document": inputs::read(&file)?})),
        Policy::Remove { name } => ("remove", json!({"name": name})),
        Policy::Attach { name, holder } => ("attach", held(name, holder)),
        Policy::Detach { name, holder } => ("detach", held(name, holder)),
        Policy::Simulate(Simulation { action, resource, user, role, draft, prefix, source_ip, secure }) => {
            let fields = json!({
                "action": action, "resource": resource, "user": user, "role": role, "prefix": prefix,
                "document": draft.as_deref().map(inputs::read).transpose()?, "sourceIp": source_ip, "secure": secure,
            });
            ("simulate", fields)
        }
    })
}

fn key(command: Key) -> Result<Order> {
    Ok(match command {
        Key::List { user } => ("list", json!({"user": user})),
        Key::Add { user, key, root: _ } => ("add", key.add_to(json!({"user": user}))?),
        Key::Enable { access_key } => ("enable", json!({"accessKey": access_key})),
        Key::Disable { access_key } => ("disable", json!({"accessKey": access_key})),
        Key::Remove { access_key } => ("remove", json!({"accessKey": access_key})),
    })
}
